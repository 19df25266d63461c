"""Tables as users hand them over: their columns, their identity, and what is withheld."""
