package org.sb2jvm.engine;

import java.util.Arrays;

/** MaxPool and AveragePool, computed with channels last. */
final class Pool extends Step {
  private final Window window;
  private final boolean average;
  private final boolean countPads;
  private final int images;
  private final int height;
  private final int width;
  private final int channels;

  private Pool(Tensor output, Tensor x, Window window, Node node) {
    super(output, x);
    this.window = window;
    this.average = node.operator.equals("AveragePool");
    this.countPads = node.integer("count_include_pad", 0) != 0;
    this.images = x.shape[0];
    this.height = x.shape[1];
    this.width = x.shape[2];
    this.channels = x.shape[3];
  }

  static Tensor plan(Planner planner, Node node) {
    node.expect(
        1,
        1,
        "auto_pad",
        "ceil_mode",
        "count_include_pad",
        "dilations",
        "kernel_shape",
        "pads",
        "storage_order",
        "strides");
    node.expectDefault("ceil_mode", 0);
    Schedule schedule = planner.schedule;
    Tensor image = planner.input(node, 0).ofRank(4);
    Window window = new Window(node, image, 0, 0);
    if (!Arrays.equals(window.dilations, new int[] {1, 1})) {
      throw node.unsupported("dilations");
    }
    for (int side = 0; side < window.pads.length; side++) {
      if (window.pads[side] >= window.size[side % 2]) {
        throw node.unsupported("pads");
      }
    }
    Tensor source = Copy.inOrder(schedule, Views.transpose(schedule, image, 0, 2, 3, 1));
    Tensor result = schedule.allocate(Shapes.splice(source.shape, 1, 3, window.places));
    schedule.budget.spend(result.size, Shapes.size(window.size));
    schedule.add(new Pool(result, source, window, node));
    return Views.transpose(schedule, result, 0, 3, 1, 2);
  }

  @Override
  void run(Frame frame) {
    float[] x = frame.buffers[inputs[0]];
    float[] out = frame.buffers[output];
    int target = 0;
    for (int image = 0; image < images; image++) {
      for (int down = 0; down < window.places[0]; down++) {
        for (int across = 0; across < window.places[1]; across++) {
          int top = down * window.strides[0] - window.pads[0];
          int left = across * window.strides[1] - window.pads[1];
          pool(x, image, top, left, out, target);
          target += channels;
        }
      }
    }
  }

  private void pool(float[] x, int image, int top, int left, float[] out, int target) {
    Arrays.fill(out, target, target + channels, average ? 0 : Float.NEGATIVE_INFINITY);
    int pixels = 0;
    for (int row = Math.max(top, 0); row < Math.min(top + window.size[0], height); row++) {
      for (int col = Math.max(left, 0); col < Math.min(left + window.size[1], width); col++) {
        int pixel = ((image * height + row) * width + col) * channels;
        for (int c = 0; c < channels; c++) {
          float held = out[target + c];
          out[target + c] = average ? held + x[pixel + c] : Math.max(held, x[pixel + c]);
        }
        pixels++;
      }
    }
    for (int c = 0; average && c < channels; c++) {
      out[target + c] /= countPads ? window.size[0] * window.size[1] : pixels;
    }
  }
}
