package org.sb2jvm;

/** The version of this library. It survives shading and shrinking, which drop a jar's manifest. */
public final class Version {
  private Version() {}

  /** Returns the version, which equals that of the Python package of the same release. */
  public static String current() {
    return "0.3.0";
  }
}
