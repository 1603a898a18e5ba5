"""How each kind of event changes the state. Nothing here decides."""
