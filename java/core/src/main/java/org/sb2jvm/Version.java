package org.sb2jvm;

/**
 * Gives the version of this library. A constant survives shading and shrinking, which drop a jar's
 * manifest.
 */
public final class Version {
  private Version() {}

  /** Returns the version, which equals that of the Python package of the same release. */
  public static String current() {
    return "0.3.0";
  }
}
