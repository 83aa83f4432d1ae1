"""Tables as people save them. Nothing is guessed in silence."""
