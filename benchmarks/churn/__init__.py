"""Whether frames keep their true names while code dies and its addresses are used again."""
