"""How observations relate to the field."""
