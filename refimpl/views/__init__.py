"""The pictures that a run leaves. Only this package imports matplotlib."""
