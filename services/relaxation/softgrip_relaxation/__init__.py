"""How the force on a held fruit will relax."""
