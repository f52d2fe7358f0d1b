import org.apache.hadoop.thirdparty.protobuf.DescriptorProtos.FileDescriptorSet;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.FileDescriptor;

/** Writes the schemas of the named generated classes to standard output. */
final class Descriptors {
  private Descriptors() {}

  public static void main(String[] classes) throws Exception {
    FileDescriptorSet.Builder files = FileDescriptorSet.newBuilder();
    for (String name : classes) {
      Object file = Class.forName("org.apache.hadoop." + name).getMethod("getDescriptor").invoke(null);
      files.addFile(((FileDescriptor) file).toProto());
    }
    files.build().writeTo(System.out);
    System.out.flush();
  }
}
