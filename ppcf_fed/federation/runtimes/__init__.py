"""Where the hospitals live while messages are delivered to them."""
