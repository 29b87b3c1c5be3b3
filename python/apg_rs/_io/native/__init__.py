"""Our own model files. docs/model-files.md is the specification."""
