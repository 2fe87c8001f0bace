"""How `SwitchedARX` finds modes and orders, in batch and in a stream."""
