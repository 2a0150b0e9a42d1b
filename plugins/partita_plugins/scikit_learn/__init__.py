"""Code shared by the adapters for scikit-learn clusterers and transformers."""
