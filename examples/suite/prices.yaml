# For a million tokens. The models and their prices are made up.
small: {input: 0.25, output: 1.25}
large: {input: 3, output: 15}
