"""Did the counselor keep to each style? python check_styles.py [BACKEND]

The default backend, mock, makes its answers up, so its judge does no better than chance.
"""

import sys

import fastsim

backend = next(iter(sys.argv[1:]), "mock")
check = fastsim.check_styles(fastsim.run(backend=backend, days=30), judge=backend)
print(*check.sources, sep="\n")
print(check.confusion.pivot("judged_as", index="style"))
print(f"Named rightly: {check.accuracy:.0%}. By chance: {check.chance:.0%}.")
