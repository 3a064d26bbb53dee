# The extra datasets, split by shape alone before any clustering was run on them.
#
# Rule: list the datasets with three or more classes by falling row count, then those with two
# classes likewise. Going down the list, give each to the half that has fewer so far; a tie goes to
# development. pendigits and optdigits (handwritten digits from one laboratory) move as one.
development: [letter, satellite, pageblocks, vowel, thyroid, magic, spambase, wdbc]
evaluation: [pendigits, optdigits, waveform, ecoli, zoo, winecolour, banknote, vertebral]
