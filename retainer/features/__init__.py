"""Pure: profiles in; model inputs and labels out."""
