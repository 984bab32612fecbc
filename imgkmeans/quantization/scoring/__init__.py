"""How far a quantized picture is from its original."""
