"""The provider over HTTP, and the page for a patient."""
