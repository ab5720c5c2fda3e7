"""How each library is asked to fit. Peers are imported only when they run, since any may be absent."""
