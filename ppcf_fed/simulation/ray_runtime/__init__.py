"""`runtime: ray`: hospitals in a pool of actors, and a sweep's runs as tasks."""
