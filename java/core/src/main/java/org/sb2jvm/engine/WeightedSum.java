package org.sb2jvm.engine;

/**
 * The inner loop of plain Java's products.
 *
 * <p>HotSpot does not vectorise a dot product. It does vectorise adding arrays into another at the
 * same index, if the loop's body is small: four arrays at a time, on JDK 17.
 */
final class WeightedSum {
  /** From this length, the widest vectors repay the single steps before and after them. */
  static final int LONG = 96;

  /** The default width of Stable-Baselines' layers, and of two of the Nature CNN's. */
  static final int USUAL = 64;

  private WeightedSum() {}

  /** Adds {@code factors[k] * terms[k]} to {@code sum}, for the first {@code count} indices. */
  static void add(float[][] terms, float[] factors, int[] indices, int count, float[] sum, int n) {
    int i = 0;
    for (; i + 4 <= count; i += 4) {
      float[] a = terms[indices[i]];
      float[] b = terms[indices[i + 1]];
      float[] c = terms[indices[i + 2]];
      float[] d = terms[indices[i + 3]];
      float p = factors[indices[i]];
      float q = factors[indices[i + 1]];
      float r = factors[indices[i + 2]];
      float s = factors[indices[i + 3]];
      if (n < LONG) {
        addShort(p, a, q, b, r, c, s, d, sum, n);
      } else {
        addLong(p, a, q, b, r, c, s, d, sum, n);
      }
    }
    for (; i < count; i++) {
      float[] a = terms[indices[i]];
      float p = factors[indices[i]];
      for (int j = 0; j < n; j++) {
        sum[j] += p * a[j];
      }
    }
  }

  /** As {@link #add}, and faster, where the length is {@link #USUAL}. */
  static void addUsual(float[][] terms, float[] factors, int[] indices, int count, float[] sum) {
    int rest = count % 8;
    add(terms, factors, indices, rest, sum, USUAL);
    for (int i = rest; i < count; i += 8) {
      addEight(terms, factors, indices, i, sum);
    }
  }

  /** In a loop of constant length, JDK 17 vectorises eight terms, if they are added in a chain. */
  private static void addEight(
      float[][] terms, float[] factors, int[] indices, int i, float[] sum) {
    float[] a = terms[indices[i]];
    float[] b = terms[indices[i + 1]];
    float[] c = terms[indices[i + 2]];
    float[] d = terms[indices[i + 3]];
    float[] e = terms[indices[i + 4]];
    float[] f = terms[indices[i + 5]];
    float[] g = terms[indices[i + 6]];
    float[] h = terms[indices[i + 7]];
    float p = factors[indices[i]];
    float q = factors[indices[i + 1]];
    float r = factors[indices[i + 2]];
    float s = factors[indices[i + 3]];
    float t = factors[indices[i + 4]];
    float u = factors[indices[i + 5]];
    float v = factors[indices[i + 6]];
    float w = factors[indices[i + 7]];
    for (int j = 0; j < USUAL; j++) {
      sum[j] +=
          p * a[j] + q * b[j] + r * c[j] + s * d[j] + t * e[j] + u * f[j] + v * g[j] + w * h[j];
    }
  }

  private static void addShort(
      float p,
      float[] a,
      float q,
      float[] b,
      float r,
      float[] c,
      float s,
      float[] d,
      float[] sum,
      int n) {
    for (int j = 0; j < n; j++) {
      sum[j] += p * a[j] + q * b[j] + (r * c[j] + s * d[j]);
    }
  }

  /** A copy, because HotSpot picks a loop's vector width from the mean length that it has seen. */
  private static void addLong(
      float p,
      float[] a,
      float q,
      float[] b,
      float r,
      float[] c,
      float s,
      float[] d,
      float[] sum,
      int n) {
    for (int j = 0; j < n; j++) {
      sum[j] += p * a[j] + q * b[j] + (r * c[j] + s * d[j]);
    }
  }
}
