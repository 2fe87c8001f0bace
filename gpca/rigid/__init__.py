"""How `segment_motion` compares broken tracks, and improves their groups."""
