"""The bundled programs: an example JIT, and a Node application in app/."""
