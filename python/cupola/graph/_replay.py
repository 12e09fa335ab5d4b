"""Runs a file's graphs in turn, to check an export from a process that has nothing else.

Standard input is a pickled list of each graph's name, its inputs' bytes and its outputs' sizes.
"""

import pickle
import sys

import cupola


def main(path: str, device_id: str) -> None:
    device = cupola.Device(int(device_id))
    device.set_current()
    stream = device.create_stream()
    graphs = cupola.graph.load_all(path)
    results = []
    for name, inputs, output_sizes in pickle.load(sys.stdin.buffer):
        sizes = {key: len(value) for key, value in inputs.items()} | output_sizes
        buffers = {key: device.allocate(size, stream=stream) for key, size in sizes.items()}
        for key, value in inputs.items():
            buffers[key].copy_from(value, stream=stream)
        graphs[name].instantiate().launch(stream, **buffers)
        outputs = {key: bytearray(size) for key, size in output_sizes.items()}
        for key, output in outputs.items():
            buffers[key].copy_to(output, stream=stream)
        stream.sync()
        results.append(outputs)
    pickle.dump(results, sys.stdout.buffer)


if __name__ == "__main__":
    sys.tracebacklimit = 0  # The exporter quotes the error.
    main(*sys.argv[1:])
