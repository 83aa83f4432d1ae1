"""Tables as people save them, for the command line. Nothing is guessed in silence."""
