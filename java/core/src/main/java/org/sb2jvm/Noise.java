package org.sb2jvm;

/**
 * Draws the {@code noise} input. The generator is SplitMix64, whose whole state is one {@code
 * long}, so a caller can save it or drop a draw. With {@link StrictMath}, a seed gives the same
 * numbers on every JVM.
 */
final class Noise {
  private static final long STEP = 0x9e3779b97f4a7c15L;

  private enum Kind {
    GUMBEL,
    LOGISTIC,
    NORMAL
  }

  /** This is the length of the {@code noise} input, or 0 for an export without sampling. */
  final int size;

  /** One draw of the whole input moves the position in the random stream this far. */
  final long stride;

  private final Kind[] kinds;
  private final int[] ends;

  Noise(Keys keys) {
    String[][] runs = keys.has("noise") ? keys.pairs("noise") : new String[0][];
    kinds = new Kind[runs.length];
    ends = new int[runs.length];
    int end = 0;
    long uniforms = 0;
    for (int i = 0; i < runs.length; i++) {
      for (Kind kind : Kind.values()) {
        if (kind.name().equalsIgnoreCase(runs[i][0])) {
          kinds[i] = kind;
        }
      }
      int count = keys.count("noise", runs[i][1]);
      end += count;
      uniforms += kinds[i] == Kind.NORMAL ? 2L * count : count;
      if (kinds[i] == null || end < 0) {
        throw keys.invalid("noise", "runs of gumbel, logistic or normal");
      }
      ends[i] = end;
    }
    size = end;
    stride = uniforms * STEP;
  }

  /** Returns a seed's first position. Mixing keeps the streams of nearby seeds apart. */
  static long start(long seed) {
    return mix(seed);
  }

  /** Fills {@code values} from the stream at {@code start}. */
  void fill(long start, float[] values) {
    long position = start;
    int index = 0;
    for (int run = 0; run < kinds.length; run++) {
      for (; index < ends[run]; index++) {
        position += STEP;
        double uniform = uniform(position);
        if (kinds[run] == Kind.GUMBEL) {
          values[index] = (float) -StrictMath.log(-StrictMath.log(uniform));
        } else if (kinds[run] == Kind.LOGISTIC) {
          values[index] = (float) StrictMath.log(uniform / (1 - uniform));
        } else {
          position += STEP;
          values[index] = (float) boxMuller(uniform, uniform(position));
        }
      }
    }
  }

  private static double boxMuller(double first, double second) {
    return Math.sqrt(-2 * StrictMath.log(first)) * StrictMath.cos(2 * Math.PI * second);
  }

  /** Returns a number strictly between 0 and 1, so that no logarithm is infinite. */
  private static double uniform(long position) {
    return ((mix(position) >>> 12) + 0.5) * 0x1p-52;
  }

  private static long mix(long value) {
    long mixed = (value ^ (value >>> 30)) * 0xbf58476d1ce4e5b9L;
    mixed = (mixed ^ (mixed >>> 27)) * 0x94d049bb133111ebL;
    return mixed ^ (mixed >>> 31);
  }
}
