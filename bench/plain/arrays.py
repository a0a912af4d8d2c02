import sys
import numpy as np

print(np.fromfile(sys.argv[1], np.uint8, offset=int(sys.argv[2])).size, "bytes")
