"""One offline HTML page for a take: an excerpt, the scene predicted from it, and the page."""
