"""What training publishes: all of it differentially private."""
