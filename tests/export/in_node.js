// Runs end-to-end files on the images in a JSON list of [model, [{data, dims}, ...]], and prints their outputs.
const fs = require("fs");
const ort = require("onnxruntime-node");

async function main() {
  const results = [];
  for (const [model, images] of JSON.parse(fs.readFileSync(process.argv[2]))) {
    const session = await ort.InferenceSession.create(model, { logSeverityLevel: 3, intraOpNumThreads: 1 });
    const byImage = [];
    for (const { data, dims } of images) {
      const outputs = await session.run({ image: new ort.Tensor("uint8", Uint8Array.from(data), dims) });
      byImage.push(session.outputNames.map((name) => [Array.from(outputs[name].data, Number), outputs[name].dims]));
    }
    results.push(byImage);
  }
  console.log(JSON.stringify(results));
}

main();
