"""``python -m imgkmeans_cli``."""

from imgkmeans_cli import main

if __name__ == "__main__":
    main()
