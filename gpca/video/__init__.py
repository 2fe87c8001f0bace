"""What the texture, flow and shot drivers build on."""
