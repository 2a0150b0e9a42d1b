"""Packages a model with its code and requirements, as a self-contained MLflow model."""
