import { fstatSync, openSync, readSync } from 'node:fs';

const file = openSync(process.argv[2], 'r');
const position = Number(process.argv[3]);
const data = Buffer.allocUnsafe(fstatSync(file).size - position);
console.log(readSync(file, data, { position }), 'bytes');
