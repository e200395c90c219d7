package org.sb2jvm;

/**
 * Draws the random numbers that the graph's {@code noise} input takes to sample an action. The
 * generator is SplitMix64, whose whole state is one {@code long}, so a caller can save it or undo a
 * draw. With {@link StrictMath}, a seed gives the same numbers on every JVM.
 */
final class NoiseGenerator {
  private static final long GOLDEN_GAMMA = 0x9e3779b97f4a7c15L;

  private enum NoiseDistribution {
    GUMBEL,
    LOGISTIC,
    NORMAL
  }

  /** This is the length of the graph's {@code noise} input, or 0 for an export without sampling. */
  final int size;

  /** Drawing the noise for one action advances the position in the random stream by this amount. */
  final long stride;

  private final NoiseDistribution[] kinds;
  private final int[] ends;

  NoiseGenerator(MetadataReader keys) {
    String[][] runs = keys.hasKey("noise") ? keys.readPairs("noise") : new String[0][];
    kinds = new NoiseDistribution[runs.length];
    ends = new int[runs.length];
    int end = 0;
    long uniforms = 0;
    for (int i = 0; i < runs.length; i++) {
      for (NoiseDistribution kind : NoiseDistribution.values()) {
        if (kind.name().equalsIgnoreCase(runs[i][0])) {
          kinds[i] = kind;
        }
      }
      int count = keys.readNonNegativeInt("noise", runs[i][1]);
      end += count;
      uniforms += kinds[i] == NoiseDistribution.NORMAL ? 2L * count : count;
      if (kinds[i] == null || end < 0) {
        throw keys.invalidValueError("noise", "runs of gumbel, logistic or normal");
      }
      ends[i] = end;
    }
    size = end;
    stride = uniforms * GOLDEN_GAMMA;
  }

  /**
   * Returns the position at which a seed's random stream starts. Hashing the seed keeps the streams
   * of nearby seeds apart.
   */
  static long startPositionForSeed(long seed) {
    return splitMix64(seed);
  }

  /**
   * Fills {@code values} with the noise for one action, from the position {@code start} in the
   * random stream.
   */
  void fillFromStreamPosition(long start, float[] values) {
    long position = start;
    int index = 0;
    for (int run = 0; run < kinds.length; run++) {
      for (; index < ends[run]; index++) {
        position += GOLDEN_GAMMA;
        double uniform = uniformAtStreamPosition(position);
        if (kinds[run] == NoiseDistribution.GUMBEL) {
          values[index] = (float) -StrictMath.log(-StrictMath.log(uniform));
        } else if (kinds[run] == NoiseDistribution.LOGISTIC) {
          values[index] = (float) StrictMath.log(uniform / (1 - uniform));
        } else {
          position += GOLDEN_GAMMA;
          values[index] = (float) boxMuller(uniform, uniformAtStreamPosition(position));
        }
      }
    }
  }

  private static double boxMuller(double first, double second) {
    return Math.sqrt(-2 * StrictMath.log(first)) * StrictMath.cos(2 * Math.PI * second);
  }

  /**
   * Returns the uniform random number at a position of the stream. It lies strictly between 0 and
   * 1, so that no logarithm is infinite.
   */
  private static double uniformAtStreamPosition(long position) {
    return ((splitMix64(position) >>> 12) + 0.5) * 0x1p-52;
  }

  private static long splitMix64(long value) {
    long mixed = (value ^ (value >>> 30)) * 0xbf58476d1ce4e5b9L;
    mixed = (mixed ^ (mixed >>> 27)) * 0x94d049bb133111ebL;
    return mixed ^ (mixed >>> 31);
  }
}
