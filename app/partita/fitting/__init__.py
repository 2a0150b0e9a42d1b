"""A single fit, as shared by the estimator, the command line and studies."""
