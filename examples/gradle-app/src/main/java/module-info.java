/** This example application uses sb2jvm on the module path. */
module app {
  requires org.sb2jvm;
}
