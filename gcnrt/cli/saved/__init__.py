"""What `gcnrt train --save` writes, and what `gcnrt predict` makes of it."""
