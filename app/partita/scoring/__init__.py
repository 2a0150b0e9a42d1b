"""Internal validity indices and external scores of existing labels."""
