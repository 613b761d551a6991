"""gramfit beside its peers. Each topic module yields `Race`s from `races(scale)`."""

TOPICS = (
    "fits",
    "calls",
    "terms",
    "work",
    "hard",
    "wide",
    "growth",
    "startup",
    "sources",
    "files",
    "many",
    "panels",
    "large_panels",
    "analysis",
    "mixed",
)
