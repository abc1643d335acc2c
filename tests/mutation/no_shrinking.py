"""A pytest plugin: Hypothesis draws its usual examples, and stops at the first that fails."""

from hypothesis import Phase, settings


def pytest_configure():
    phases = [Phase.explicit, Phase.generate]
    settings.register_profile("mutation", settings(phases=phases, report_multiple_bugs=False))
    settings.load_profile("mutation")
