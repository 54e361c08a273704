// Lets a test call a program's steps, by one line of JSON each way.
import { createInterface } from "node:readline";

export async function serve(steps) {
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, ...values] = JSON.parse(line);
    const answer = await steps[name](...values).then(
      (value) => ({ value: value ?? null }),
      (error) => ({ sqlstate: error.code ?? null, message: error.message }),
    );
    console.log(JSON.stringify(answer));
  }
}
