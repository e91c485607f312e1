"""A run's folder in, one offline HTML page out."""
