"""The keywords of clusters of texts."""
