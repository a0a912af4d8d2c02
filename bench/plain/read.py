import sys

with open(sys.argv[1], "rb") as file:
    file.seek(int(sys.argv[2]))
    print(len(file.read()), "bytes")
