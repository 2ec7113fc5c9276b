"""Reads the shapes, or "maps", that a property access has met, where V8 still holds them."""
