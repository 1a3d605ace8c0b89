"""How stocks move together."""
