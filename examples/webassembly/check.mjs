// Runs iris.wasm on every flower, and compares with scikit-learn's own answers in iris.json.
// docs/microcontrollers.md has the commands that make both files.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

const expected = JSON.parse(await readFile("iris.json", "utf8"));
const { instance } = await WebAssembly.instantiate(await readFile("iris.wasm"));
const { memory, iris_classes, iris_predict, iris_predict_proba } = instance.exports;

// The module has no allocator, so the arguments go in one new page of its memory.
const page = memory.grow(1) * 65536;
const proba = new Float64Array(memory.buffer, page, 3);
const row = new Float32Array(memory.buffer, proba.byteOffset + proba.byteLength, 4);
const index = new Int32Array(memory.buffer, row.byteOffset + row.byteLength, 1);

function className(number) {
  const text = new Uint8Array(memory.buffer, new Uint32Array(memory.buffer, iris_classes.value)[number]);
  return new TextDecoder().decode(text.subarray(0, text.indexOf(0)));
}

expected.rows.forEach((cells, i) => {
  row.set(cells);
  assert.equal(iris_predict(row.byteOffset, index.byteOffset), 0);
  assert.equal(className(index[0]), expected.labels[i]);
  assert.equal(iris_predict_proba(row.byteOffset, proba.byteOffset), 0);
  assert.deepEqual([...proba], expected.proba[i]);
});
console.log(`${expected.rows.length} rows: the same labels and probabilities as scikit-learn`);
