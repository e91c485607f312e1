"""The built-in methods of explanation."""
