"""Decision models: back ends that give a probability for each choice and write no text."""
