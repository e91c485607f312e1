"""The same apps at real hospitals: each party's folder, and Flower between them."""
