package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.function.Executable;

/** Provides assertions on the text of error messages. */
final class MessageAssertions {
  private MessageAssertions() {}

  static void assertRefused(Class<? extends Exception> type, Executable call, String... phrases) {
    assertMentions(assertThrows(type, call).getMessage(), phrases);
  }

  static void assertMentions(String text, String... phrases) {
    for (String phrase : phrases) {
      assertTrue(text.contains(phrase), () -> "Expected \"" + phrase + "\" in: " + text);
    }
  }
}
