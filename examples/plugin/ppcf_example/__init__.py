"""One plug-in of each kind. docs/plugins.md explains them."""
